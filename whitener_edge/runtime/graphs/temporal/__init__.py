"""Graph operations that merge a denoised frame with the previous result."""
