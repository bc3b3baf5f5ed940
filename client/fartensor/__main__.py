"""`python -m fartensor` is the `fartensor` command."""

from fartensor._cli import main

main()
