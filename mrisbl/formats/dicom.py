"""The mean and its error bar as DICOM MR series. They name no patient, so they form a new study."""

import datetime
from pathlib import Path

import numpy as np

from mrisbl import __version__
from mrisbl.errors import UsageError
from mrisbl.formats.files import atomic_write
from mrisbl.formats.result import Result
from mrisbl.formats.scanners.placement import LPS_TO_RAS
from mrisbl.scan import Geometry

try:
    from pydicom import Dataset, uid
    from pydicom.valuerep import format_number_as_ds
except ImportError:
    raise UsageError("DICOM export needs an extra: pip install 'mrisbl[dicom]'") from None

SERIES = ("mean", "magnitude_std")
BRIGHTEST = 65535
UTF8 = "ISO_IR 192"
# The standard wants these present, and lets them be empty.
EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientPosition"),
    *("ReferringPhysicianName", "AccessionNumber", "PositionReferenceIndicator", "Manufacturer"),
    *("ScanOptions", "RepetitionTime", "EchoTime", "EchoTrainLength", "Laterality"),
)


def write_dicom(result: Result, folder: Path) -> None:
    """One series for each contrast, of each image: `folder`/NAME_CONTRAST/NUMBER.dcm.

    Failed units are kept apart, in NAME_CONTRAST_FAILED, since viewers may show no comment.
    """
    shared = _study(result)
    series: dict[str, tuple[int, str]] = {}  # the number and UID of each
    for name in (name for name in SERIES if name in result):
        steps = _steps(result, name)
        for count, position in enumerate(np.ndindex(result.stack_shape)):
            where = dict(zip(result.chosen, position, strict=True))
            first = result.chosen["slice"][where["slice"]] if "slice" in where else 0
            failure = result.failures.get(position)
            for contrast, volume in enumerate(np.abs(result.read_unit(name, position))):
                key = f"{name}_{contrast}" + "_FAILED" * bool(failure)
                series.setdefault(key, (len(series) + 1, uid.generate_uid(None)))
                planes = volume.reshape(-1, *volume.shape[-2:])
                for z, plane in enumerate(planes):
                    image = _image(shared, plane, steps[contrast], name)
                    _place(image, result.geometry, first * len(planes) + z)
                    image.SeriesNumber, image.SeriesInstanceUID = series[key]
                    image.SeriesDescription = f"mrisbl {name} contrast {contrast}"
                    if failure:
                        image.SeriesDescription = f"FAILED {image.SeriesDescription}"
                        image.SpecificCharacterSet, image.ImageComments = UTF8, failure
                    image.InstanceNumber = number = count * len(planes) + z + 1
                    with atomic_write(folder / key / f"{number:05}.dcm") as path:
                        image.save_as(path, enforce_file_format=True)


def _steps(result: Result, name: str) -> list[float]:
    """The value of one grey level in each contrast. Infinity gets the brightest level."""
    peaks = np.zeros(result.sizes.get("contrast", 1))
    for position in np.ndindex(result.stack_shape):
        unit = np.nan_to_num(np.abs(result.read_unit(name, position)), posinf=0)
        peaks = np.maximum(peaks, unit.reshape(len(peaks), -1).max(1))
    return [float(f"{peak / BRIGHTEST:.6g}") or 1.0 for peak in peaks]


def _study(result: Result) -> dict[str, object]:
    now = datetime.datetime.now()
    return {
        **dict.fromkeys(EMPTY),
        "SOPClassUID": uid.MRImageStorage,
        "StudyInstanceUID": uid.generate_uid(None),
        "FrameOfReferenceUID": uid.generate_uid(None),
        "StudyID": "1",
        "StudyDate": f"{now:%Y%m%d}",
        "StudyTime": f"{now:%H%M%S}",
        "Modality": "MR",
        "SoftwareVersions": f"mrisbl {__version__}",
        "ImageType": ["DERIVED", "SECONDARY", "OTHER"],
        "ScanningSequence": "RM",
        "SequenceVariant": "NONE",
        "MRAcquisitionType": "3D" if "z" in result.sizes else "2D",
    }


def _image(shared: dict[str, object], plane: np.ndarray, step: float, name: str) -> Dataset:
    image = Dataset()
    image.update(shared)  # type: ignore[arg-type]
    pixels = np.nan_to_num(plane.astype(float) / step).round().clip(0, BRIGHTEST).astype("<u2")
    image.set_pixel_data(pixels, "MONOCHROME2", 16)
    image.WindowCenter, image.WindowWidth = (BRIGHTEST + 1) // 2, BRIGHTEST + 1
    mapping, unit = Dataset(), Dataset()
    unit.CodeValue, unit.CodingSchemeDesignator, unit.CodeMeaning = "1", "UCUM", "no units"
    mapping.MeasurementUnitsCodeSequence = [unit]
    mapping.LUTLabel, mapping.LUTExplanation = name.upper(), f"{name} in the units of the k-space"
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = step, 0.0
    mapping.add_new("RealWorldValueFirstValueMapped", "US", 0)
    mapping.add_new("RealWorldValueLastValueMapped", "US", BRIGHTEST)
    image.RealWorldValueMappingSequence = [mapping]
    return image


def _place(image: Dataset, geometry: Geometry, depth: int) -> None:
    """An MR image must have a position. Without one it is a secondary capture, which needs none."""
    if geometry.voxel_size:
        image.PixelSpacing = _decimals(geometry.voxel_size[1::-1])
    if geometry.affine is None:
        image.SOPClassUID, image.ConversionType = uid.SecondaryCaptureImageStorage, "WSD"
        image.PatientOrientation = None
        return
    affine = (LPS_TO_RAS @ geometry.affine)[:3]
    directions = affine[:, :2] / np.linalg.norm(affine[:, :2], axis=0)
    image.ImageOrientationPatient = _decimals(directions.T)
    image.ImagePositionPatient = _decimals(affine @ [0, 0, depth, 1])
    image.SliceThickness = None


def _decimals(values: object) -> list[str]:
    return [format_number_as_ds(float(value)) for value in np.ravel(np.asarray(values, float))]
