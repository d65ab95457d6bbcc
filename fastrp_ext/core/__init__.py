"""What every driver uses: the instruction set, arrays, rows, random draws and products."""
