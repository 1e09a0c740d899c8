memory: gru
