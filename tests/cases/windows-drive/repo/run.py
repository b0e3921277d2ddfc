from model import accuracy, load

print("accuracy:", accuracy(load(r"C:\Users\author\study\data\points.csv")))
