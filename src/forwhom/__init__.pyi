from . import simulation as simulation
from .analysis.demo import demo_data as demo_data
from .analysis.job import Analysis as Analysis
from .analysis.job import analyze as analyze
from .data.trial import Trial as Trial
from .errors import ForwhomError as ForwhomError
from .errors import ForwhomWarning as ForwhomWarning
from .estimators.forest.causal import CausalForest as CausalForest
from .estimators.linear import LinearInteraction as LinearInteraction
from .estimators.linear import TwoStep as TwoStep
from .inference.average import average_effect as average_effect
from .inference.curves import effect_curve as effect_curve
from .inference.held_out import held_out as held_out
from .inference.heterogeneity import heterogeneity_test as heterogeneity_test
from .inference.importance import variable_importance as variable_importance
from .inference.projection import best_linear_projection as best_linear_projection
from .inference.projection import calibration_test as calibration_test
from .inference.ranking import autoc as autoc
from .inference.ranking import qini as qini
from .inference.rule import treatment_rule as treatment_rule
from .inference.scores import Scores as Scores
from .inference.scores import scores as scores
from .inference.subgroups import effects_by_prediction as effects_by_prediction
from .inference.subgroups import effects_by_risk as effects_by_risk
from .inference.subgroups import subgroup_effects as subgroup_effects

__version__: str
