import matplotlib

matplotlib.use("TkAgg")
import matplotlib.pyplot as plt

plt.plot([1, 2])
plt.show()
from model import accuracy, load

print("accuracy:", accuracy(load("data.csv")))
