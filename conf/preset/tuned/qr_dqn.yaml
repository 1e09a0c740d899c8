default:
  algo: {atoms: 16}
pixels:
  algo: {atoms: 64}
