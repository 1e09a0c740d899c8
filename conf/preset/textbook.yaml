name: textbook  # the tables in textbook/: Hands-on Reinforcement Learning's settings
