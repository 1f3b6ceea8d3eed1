-- Removes a batch that has finished.
return forget(ARGV[1]) and 1 or 0
