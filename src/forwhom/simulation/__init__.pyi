from .designs import Covariates as Covariates
from .designs import Design as Design
from .designs import Replicate as Replicate
from .gong_study import gong as gong
from .study import Study as Study
from .study_file import read_study as read_study
from .study_result import StudyResult as StudyResult
from .thesis_study import thesis as thesis
