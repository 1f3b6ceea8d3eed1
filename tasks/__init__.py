"""What the work is: stages, kinds of operator set, and what they know of Ascend."""
