"""Tests an unchanged agent on a ladder of tiny tasks, and judges only its actions.

`swapping` puts a `stand_in` in the place of each environment. The stand-in plays one of the `tasks`
in that environment's own `encoding`, and writes every choice to a log. A `trial` judges one such
log, and the `ladder` chooses the next trial. Nothing here imports PyTorch before the user does.
"""
