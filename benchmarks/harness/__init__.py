"""What the benchmarks and the tests share: servers, mock devices, past releases and tables of figures."""
