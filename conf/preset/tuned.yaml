name: tuned  # the tables in tuned/
