"""Time forwhom beside its peers: python -m benchmarks"""
