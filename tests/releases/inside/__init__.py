"""Functions for `Code.call`, which runs them on either side. They import Edgewit only once called."""
