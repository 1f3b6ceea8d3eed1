-- Ends a batch's open tasks. A running one learns of it when it next renews its lease.
return cancel_batch(ARGV[1], ARGV[2])
