"""Words the history's answers, for a terminal and as Markdown.

`flaky`, `show`, `alerts` and `triage` each serve the subcommand of that name. `phrases` has what
they share with each other and with the page.
"""
