from model import accuracy, load

print("accuracy:", accuracy(load("private/patients.csv")))
