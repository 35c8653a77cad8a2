from online_markov.cli import main

main(prog_name="online-markov")
