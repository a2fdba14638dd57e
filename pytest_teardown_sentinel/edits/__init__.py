"""Pure edits to the text of users' files, from which markers.patch is made."""
