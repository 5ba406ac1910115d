"""Is the beam search or the model at fault when a translation is wrong?"""
