from study.model import accuracy, load

print("accuracy:", accuracy(load("data.csv")))
