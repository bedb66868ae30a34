"""Reading DICOM files. It needs the `dicom` extra."""
