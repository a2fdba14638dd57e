"""Forgiveness, in one place. Each attempt's own report goes in, and the run's report comes out.

An attempt leaves debts (`ledger`). Only a later one (`retries`) that put the same thing to the test
(`evidence`) clears one. The outcomes, the verdict and the exit code follow from those still open.
"""
