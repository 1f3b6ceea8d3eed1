-- Runs ended tasks again: for `farm retry`, or because their outputs were lost.
return reopen(ARGV[1], cjson.decode(ARGV[2]))
