set -e
conda activate paper
python run.py
