"""Run every long check: python -m validation"""

import sys

from validation import error_rates, forest_agreement, power, thesis_agreement

sys.exit(max(forest_agreement.main([]), error_rates.main(), power.main(), thesis_agreement.main()))
