from .data.trial import Trial as Trial
from .errors import ForwhomError as ForwhomError
from .errors import ForwhomWarning as ForwhomWarning
from .estimators.forest.causal import CausalForest as CausalForest
from .estimators.linear import LinearInteraction as LinearInteraction
from .estimators.linear import TwoStep as TwoStep

__version__: str
