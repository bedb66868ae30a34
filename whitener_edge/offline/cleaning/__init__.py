"""`clean`: from recordings to denoised recordings, in a job that can be resumed."""
