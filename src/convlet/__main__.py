from convlet.cli import run

run()
