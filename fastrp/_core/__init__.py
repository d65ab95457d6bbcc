"""What every subject uses: checks of input, memory, threads, seeds, costs and products."""
