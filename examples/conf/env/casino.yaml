id: casino:Casino-v0
