import shutil

shutil.copy("data.csv", "prepared.csv")
