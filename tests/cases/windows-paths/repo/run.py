from Model import accuracy, load

print("accuracy:", accuracy(load("Data\\Points.csv")))
