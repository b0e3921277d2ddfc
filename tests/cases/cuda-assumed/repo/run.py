import torch

from model import load

device = torch.device("cuda:0")
rows = torch.tensor(load("data.csv")).to(device)
labels = rows[:, 1].cuda()
print("accuracy:", ((rows[:, 0] > 0.5).float() == labels).float().mean())
