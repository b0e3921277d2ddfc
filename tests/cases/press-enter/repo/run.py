input("Press Enter to start")
from model import accuracy, load

print("accuracy:", accuracy(load("data.csv")))
