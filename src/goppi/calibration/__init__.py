"""Measures an evaluator against people's labels, and corrects success rates for its errors.

Offers: labels, measuring, queue.
"""
