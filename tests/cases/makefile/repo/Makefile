results: cut.txt
	python run.py

cut.txt:
	echo 0.5 > cut.txt
