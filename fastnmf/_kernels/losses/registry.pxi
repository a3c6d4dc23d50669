# One line for each loss.

include "frobenius.pxi"
include "kullback_leibler.pxi"
include "itakura_saito.pxi"
include "beta.pxi"
