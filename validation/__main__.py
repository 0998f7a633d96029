"""Run every long check: python -m validation"""

import sys

from validation import error_rates, forest_agreement, power

sys.exit(max(forest_agreement.main([]), error_rates.main(), power.main()))
