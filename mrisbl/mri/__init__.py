"""From a Measurement to a Reconstruction: calibration and the MRI model."""
