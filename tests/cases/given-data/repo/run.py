from model import accuracy, load

print("accuracy:", accuracy(load("datasets/points/all.csv")))
