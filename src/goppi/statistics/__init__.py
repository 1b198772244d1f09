"""What repeated trials do and do not show. Pure arithmetic, with no I/O.

Offers: agreement, correction, intervals, paired, rates, scores, sequential.
"""
