import docopt
from model import accuracy, load

print("accuracy:", accuracy(load("data.csv")))
