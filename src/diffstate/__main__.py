from diffstate.cli.main import run

run()
