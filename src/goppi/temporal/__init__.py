"""The policy inside Temporal workers, and suites that run across machines.

Offers: dispatching, trial_worker.
"""

from goppi.core.extras import needs_extra

with needs_extra("temporal", "Temporal"):
    from goppi.temporal.interceptor import HarnessInterceptor
    from goppi.temporal.waiting import BLOCKED, EXPIRED, PENDING

__all__ = ["BLOCKED", "EXPIRED", "PENDING", "HarnessInterceptor"]
