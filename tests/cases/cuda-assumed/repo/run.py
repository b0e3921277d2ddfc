import torch

from model import load

device = torch.device("cuda:0")
rows = torch.tensor(load("data.csv")).to(device)
labels = rows[:, 1].cuda()
if torch.cuda.is_available():
    features = rows[:, 0].cuda()
if torch.cuda.is_available():
    spare = rows.cuda()
    print(torch.cuda.get_device_name(0))
print("accuracy:", ((features > 0.5).float() == labels).float().mean())
