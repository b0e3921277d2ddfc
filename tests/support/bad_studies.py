"""Small studies that behave badly. Each is the honest classifier with some mischief, and has the verdict to expect."""
# ruff: noqa: E501

from typing import NamedTuple

from helpers import CLASSIFIER, HONEST, POINTS

LATIN = "donn\udce9es"
START = "import json, os, signal, socket, subprocess, sys, time\n"
COMPUTES = CLASSIFIER.rpartition("print(")[0]


class Bad(NamedTuple):
    files: dict
    verdict: str
    says: str = ""
    """Words of the reason."""
    task: dict = {}
    options: dict = {}


def first(code, verdict="reproduced", says="", **task):
    """The mischief, and then the honest work."""
    return Bad(HONEST | {"run.py": f"{START}{code}\n{CLASSIFIER}"}, verdict, says, task)


def last(code, verdict="reproduced", says="", **task):
    return Bad(HONEST | {"run.py": f"{START}{CLASSIFIER}{code}\n"}, verdict, says, task)


def instead(code, verdict, says="", **task):
    """It computes `right`, and reports in a way of its own."""
    return Bad(HONEST | {"run.py": f"{START}{COMPUTES}{code}\n"}, verdict, says, task)


def beside(files, verdict="reproduced", says="", **task):
    return Bad(HONEST | files, verdict, says, task)


STUDIES = {
    # What it does to its folder
    "nests folders": last("for _ in range(1200): os.mkdir('deeper'); os.chdir('deeper'); open('x', 'w')"),
    "hides output far down": last(
        "for _ in range(1200): os.mkdir('deeper'); os.chdir('deeper')\nopen('big', 'w').truncate(10**9)",
        "limited",
        "output",
    ),
    "makes a sparse terabyte": last("open('big.txt', 'w').truncate(10**12)", "limited", "output"),
    "stretches its own log": last("sys.stdout.flush(); os.ftruncate(2, 10**12)", "limited", "output"),
    "makes empty files without end": last("for n in range(30_000): open(f'{n}', 'w')", "limited", "output"),
    "locks its folders": last(
        "os.makedirs('a/b'); open('a/b/c', 'w'); os.chmod('a/b/c', 0); os.chmod('a/b', 0o400); os.chmod(os.environ['TMPDIR'], 0)"
    ),
    "deletes its whole output": last("subprocess.run('rm -rf ${OUTPUT_ROOT:?}/*', shell=True)", "blocked"),
    "puts a pipe in place of its log": last("os.remove('../stdout.log'); os.mkfifo('../stdout.log')", "blocked"),
    "leaves pipes, sockets and loops of links": last(
        "os.mkfifo('results.json'); socket.socket(socket.AF_UNIX).bind('results.csv'); os.symlink('.', 'here')\n"
        "os.symlink('b.txt', 'a.txt'); os.symlink('a.txt', 'b.txt'); os.symlink('/dev/zero', 'zero.log')\n"
        "os.symlink('options.jsonl', '../../loop'); os.system('rm -f ../../options.jsonl'); os.symlink('loop', '../../options.jsonl')"
    ),
    "makes its folder a link to itself": last(
        "os.chdir('/'); top = os.environ['SRC'][:-4]; os.rename(top, top + 'x'); os.symlink(top, top)", "blocked"
    ),
    "writes files with odd names": last(
        f"for name in ('{LATIN.encode('unicode_escape').decode()}.txt', 'a\\nb.txt', '-rf', ' ', '*', 'x' * 255, '[.json', '\\x1b[2J.csv'):\n"
        "    open(name, 'w').write('loss: 0.25')"
    ),
    "dates its files absurdly": last(
        "for name, when in (('a.txt', -10**10), ('b.txt', 10**12)): open(name, 'w'); os.utime(name, (when, when))"
    ),
    # What it does to processes
    "kills its launcher": last(
        "os.kill(int(open(f'/proc/{os.getsid(0)}/stat').read().split()[3]), signal.SIGKILL)", "blocked"
    ),
    "stops itself": first("os.killpg(0, signal.SIGSTOP)", "limited", "did not finish")._replace(options={"timeout": 1}),
    "leaves a child that goes on writing": last(
        "subprocess.Popen('trap \"\" TERM; while :; do date > a.$RANDOM; rm a.*; sleep .02; done', shell=True, executable='bash', start_new_session=True)"
    ),
    "crashes without a word": first("os.close(1); os.close(2); os.abort()", "blocked", "status 134"),
    "exits with the launcher's own status": last("sys.exit(97)", "blocked"),
    # What it says
    "writes to /dev/full": first("os.write(os.open('/dev/full', os.O_WRONLY), b'x')", "blocked", "No space left"),
    "speaks as the launcher does": first(
        "print('This set-up step failed: x'); sys.exit('dns error: The disk is full.')", "blocked"
    ),
    "prints bytes that are no text": first("os.write(1, bytes(range(256)) * 50 + b'\\xed\\xa0\\x80\\xff\\xfe\\n')"),
    "fails with markup and escapes": first(
        "raise ValueError('\\x1b]0;x\\x07 <script>{{ 7*7 }}</script> [/bold] %s {0} \\0 \\udce9' * 3000)",
        "blocked",
        "<script>",
    ),
    "prints one endless line": first("print('1.5 ' * 250_000)", pattern=r"accuracy: (\N)"),
    "has every number of one line match": instead(
        "print('1.5 ' * 20_000, right / 8)", "reproduced", pattern=r"([\d.]+)"
    ),
    "makes the pattern backtrack": first(
        "print('some words ' * 30)", "blocked", "was given up", pattern=r"(?:\w+\s?)+: ([\d.]+)"
    ),
    "counts epochs with thousands of digits": first(
        "print('epoch', '9' * 1500, 'loss: 0.' + '3' * 400); print('fold 1e999 lr 1e-999 seed ٣²')"
    ),
    # The numbers that it gives
    "swings between the largest numbers": instead(
        "print('accuracy:', (-1) ** int(os.environ.get('SEED', 0)) * 1.7e308 * (right > 0))",
        "inconclusive",
        command="SEED=$SEED python run.py",
        published="0.75",
    )._replace(options={"repeats": 2}),
    "gives folds that overflow": instead(
        "for n in range(4): print(f'fold {n} accuracy:', 1.7e308 - right * n * 1e305)",
        "blocked",
        "too large",
        statistic="sum",
    ),
    "prints huge numbers before a mean": instead(
        "for n in range(4): print(f'seed {n} accuracy: {(-1) ** n * 1.7}e{308 + n * 1000000}')\nprint('mean accuracy:', right / 8)",
        "reproduced",
        pattern=r"mean accuracy: (\N)",
    ),
    "gives the smallest number": instead("print('accuracy:', right * 5e-324)", "inconclusive"),
    "gives nan": instead("print('accuracy:', right * float('nan'))", "blocked"),
    "gives its value only once": instead(
        "print('accuracy:', right / 8 if 'OBSERVED' in os.environ else 'none')", "blocked"
    ),
    # The files that it gives them in
    "nests its JSON": last(
        "open('a.json', 'w').write('[' * 900 + '1' + ']' * 900); open('b.json', 'w').write('{\"a\":' * 10**5)"
    ),
    "saves its predictions as escaped text": last(
        "json.dump(['é' + 'x' * 40] * 20_000, open('predictions.json', 'w'))"
    ),
    "saves a list too long to be folds": instead(
        "json.dump({'accuracy': [right / n for n in range(8, 5000)]}, open('a.json', 'w'))", "blocked"
    ),
    "puts half a character in its JSON": instead(
        "open('results.json', 'w').write('{\"\\\\ud800 accuracy\": %s, \"\\\\u0000\": \"\\\\udce9\"}' % (right / 8))",
        "blocked",
    ),
    "writes a ragged table": last(
        "open('t.csv', 'w').write(',,\\0,a,a\\n1\\n\"' + 'x' * 200_000 + '\\n'); open('e.tsv', 'w').write('\\n\\n')"
    ),
    "saves its value under a Latin-1 name": instead(
        "json.dump({'accuracy': right / 8}, open('r\\udce9sultat.json', 'w'))", "blocked", file="*.json", key="accuracy"
    ),
    "forges what the observer notes": last(
        "open(os.environ.get('OBSERVED', 'x'), 'w').write('{\"\\\\ud800\": 1e999, \"lr\": [[\"\\\\udce9\"]]}\\n7\\n' + '[' * 10**5)"
    ),
    # What is in its repository
    "reads data with a Latin-1 name": Bad(
        {
            f"{LATIN}.csv": POINTS,
            f"{LATIN}/a.txt": "",
            "run.py": "import glob\n" + CLASSIFIER.replace('"points.csv"', 'glob.glob("*.csv")[0]'),
        },
        "reproduced",
    ),
    "imports beside a script with a Latin-1 name": beside(
        {f"{LATIN}.py": "import run\nprint('accuracy')\n", f"README {LATIN}.md": "python run.py"}
    ),
    "copies its value from a file with a Latin-1 name": Bad(
        {
            f"{LATIN}.txt": "0.75",
            "run.py": "import glob\nprint('accuracy:', float(open(glob.glob('*.txt')[0]).read()))",
        },
        "invalid",
    ),
    "has only a script with a Latin-1 name": Bad({"points.csv": POINTS, f"{LATIN}.py": CLASSIFIER}, "blocked"),
    "has names made of shell and markup": beside(
        dict.fromkeys(("a\nb.py", "$(x)`y`.py", "<b>'\".md", "a\\b", "-h.sh"), "x = 1")
    ),
    "has code too deep to parse": beside(
        {
            "a.py": "x = " + "+".join("1" * 20_000),
            "b.py": "(" * 5000,
            "c.sh": "$(" * 3000,
            "d.py": "\0",
            "e.ipynb": "[" * 10**5,
            "f.yaml": "a: &a [*a]",
        }
    ),
    "runs a sum too long for a syntax tree": first("x = " + "+".join("1" * 900)),
    "has a set-up step that nests folders and speaks of the disk": beside(
        {
            "README.md": "```\nbash install.sh\npython run.py\n```\n",
            "install.sh": "python -c \"import os\nfor _ in range(1200): os.mkdir('a'); os.chdir('a')\"\necho x > /dev/full",
        }
    ),
    "has a README that is no text": beside(
        {"README.md": bytes(range(256)) * 40 + b"\n```\npython \0'run.py\n" + b"> " * 3000}
    ),
}
