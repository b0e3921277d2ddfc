from model import accuracy, load

print("accuracy:", accuracy(load(input("Which file? "))))
