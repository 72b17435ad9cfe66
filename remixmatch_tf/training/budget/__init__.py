"""Turns `--time_budget` or `--train_pflop` into a number of updates.

Under a time budget, a run times its work for a moment and plans a length. It plans again after 2%
of that, then after every 5%, and more often near the end. A new plan spreads the rest of the
learning rate's schedule and of `--warmup_pos` over the remaining updates, so neither jumps. The
spans follow the length too, but `--warmup_kimg` doesn't.

`--train_plan=0:3300,66:3150` records that from update 66 on, the run was to last 3,150. A `/`
separates the plans of rounds. A resume keeps the stored plans and then plans on, or keeps the last
plan if it is given `flags.cfg`. Its start-up counts against the budget, and work that was lost
since the last checkpoint doesn't. With `--extend`, the new budget includes the time already spent.

`--compare`'s run and the folds train first. Their length is fixed by a longer timing, of 4% of the
budget or at most 80 seconds, and a rerun gives them the run's final length.
"""
