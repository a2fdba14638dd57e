"""Gives each trial a private view of the checkout, and leaves nothing of a trial behind.

Nothing here writes to, moves or deletes a file in the checkout, so there is nothing to undo and
no moment at which a kill does harm. The runner uses it like this:

    views = Views(scope.folders_for(plan))  # provider.py: chooses an overlay, a copy or neither
    view = views.open(edits)                # view.py: what every kind of view offers
    process = views.keeper.launch(...)      # keeper.py: owns the processes and the scratch folder
    changes = view.release()                # once the process has ended
    views.close()

This module imports nothing, since each trial's warden loads it.
"""
