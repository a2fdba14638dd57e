"""Many runs over time. Reports, JUnit files and job records go into the `store`.

What comes out is what is flaky, what keeps failing, and whether a failure is a commit's doing.
"""
