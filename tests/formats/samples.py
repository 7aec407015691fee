"""A phantom, and writers of raw files that share no code with the readers."""

import ctypes
import struct

import h5py
import ismrmrd
import numpy as np

from mrisbl.formats.inputs import open_scan
from mrisbl.formats.options import ReadOptions


def to_kspace(images, axes=(-2, -1)):
    spectrum = np.fft.fftn(np.fft.ifftshift(images, axes), axes=axes, norm="ortho")
    return np.fft.fftshift(spectrum, axes).astype(np.complex64)


def to_images(kspace, axes=(-2, -1)):
    return to_kspace(kspace.conj(), axes).conj()


def phantom(ny=39, nx=45, coils=4):
    """Asymmetric complex coil images, (coil, y, x), with a marker in one corner."""
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    image = ((x - 0.1) ** 2 + 1.5 * y**2 < 0.5) * (1 + 0.4 * x) * np.exp(1j * (x + 2 * y))
    image[3:5, 4:7] = 2j
    angles = np.arange(coils)[:, None, None] + 0.5
    return image * np.exp(0.5 * (x * np.cos(angles) + y * np.sin(angles)) + 1j * angles)


IMAGES = phantom()
KSPACE = to_kspace(IMAGES)


def opened(*paths, **options):
    return open_scan(paths, ReadOptions(**options))


def assert_images(scan, expected=IMAGES, index=()):
    images = to_images(scan.read(index).kspace)
    np.testing.assert_allclose(images, np.broadcast_to(expected, images.shape), atol=2e-5)


def save_hdf5(path, kspace=KSPACE, axes="coil,y,x", **others):
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace
        if axes:
            file["kspace"].attrs["axes"] = axes
        file.update(others)
    return path


def save_npy(path, array):
    np.save(path, array)
    return path


def mrd_xml(encoded=(45, 39, 1), recon=None, fov=None, recon_fov=None, limits=None, **inserts):
    """Sizes are x, y, z. `inserts` are raw XML for the places `top`, `system` and `encoding`."""
    recon = recon or encoded

    def space(tag, matrix, view):
        view = view or (2 * matrix[0], 3 * matrix[1], 4 * matrix[2])
        xyz = "<x>{}</x><y>{}</y><z>{}</z>".format
        return (
            f"<{tag}><matrixSize>{xyz(*matrix)}</matrixSize>"
            f"<fieldOfView_mm>{xyz(*view)}</fieldOfView_mm></{tag}>"
        )

    maximum, centre = limits or (encoded[1] - 1, encoded[1] // 2)
    return (
        '<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">'
        "<subjectInformation><patientName>SECRET</patientName></subjectInformation>"
        f"<acquisitionSystemInformation>{inserts.get('system', '')}</acquisitionSystemInformation>"
        f"<encoding>{space('encodedSpace', encoded, fov)}{space('reconSpace', recon, recon_fov)}"
        "<encodingLimits><kspace_encoding_step_1><minimum>0</minimum>"
        f"<maximum>{maximum}</maximum><center>{centre}</center>"
        "</kspace_encoding_step_1></encodingLimits>"
        f"<trajectory>{inserts.get('trajectory', 'cartesian')}</trajectory>"
        f"{inserts.get('encoding', '')}</encoding>{inserts.get('top', '')}</ismrmrdHeader>"
    )


def readout(data, line=0, flags=(), **fields):
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(data, np.complex64))
    acquisition.idx.kspace_encode_step_1 = line
    for name, value in {
        "center_sample": data.shape[-1] // 2,
        "sample_time_us": 5,
        **fields,
    }.items():
        owner = acquisition.idx if hasattr(acquisition.idx, name) else acquisition
        setattr(owner, name, tuple(value) if np.ndim(value) else value)
    for flag in flags:
        acquisition.set_flag(flag)
    return acquisition


def readouts(kspace=KSPACE, lines=None, **fields):
    return [readout(kspace[:, y], y, **fields) for y in lines or range(kspace.shape[1])]


def save_mrd(path, acquisitions, xml=None, group="dataset", **storage):
    """The ismrmrd package's records, stored at once because appending each is slow."""
    records = np.zeros(len(acquisitions), ismrmrd.hdf5.acquisition_dtype)
    for number, acquisition in enumerate(acquisitions):
        head = np.frombuffer(acquisition.getHead(), ismrmrd.hdf5.acquisition_header_dtype)[0]
        records[number] = head, acquisition.traj.ravel(), acquisition.data.view("f4").ravel()
    with h5py.File(path, "a") as file:
        file.create_dataset(f"{group}/data", data=records, **storage)
        file[f"{group}/xml"] = [(xml or mrd_xml()).encode()]
    return path


def twix_measurement(lines, is_new, **settings):
    """`lines` are (samples, counters, flags), laid out with twixtools' own structures."""
    from twixtools import mdh_def

    first = "sSliceArray.asSlice[0]"
    settings = {
        **{"sKSpace.lBaseResolution": 45, "sKSpace.lPhaseEncodingLines": 39},
        **{"sKSpace.ucDimension": 2, "sRXSPEC.alDwellTime[0]": 2500, f"{first}.dThickness": 4},
        **{f"{first}.dPhaseFOV": 117, f"{first}.dReadoutFOV": 90, **settings},
    }
    text = "".join(f"{key} = {value}\n" for key, value in settings.items())
    yaps = f"### ASCCONV BEGIN ###\n{text}\n### ASCCONV END ###"
    sections = b"".join(
        name + b"\0" + struct.pack("<I", len(body)) + body.encode()
        for name, body in ((b"Config", '<ParamString."Name"> { "SECRET" }'), (b"MeasYaps", yaps))
    )
    sections = sections.ljust(12000, b"\0")  # twixtools tells the older layout by a long header
    content = struct.pack("<II", 8 + len(sections), 2) + sections
    for data, counters, flags in [*lines, (np.zeros((1, 16)), {}, ["ACQEND"])]:
        head = (mdh_def.Scan_header if is_new else mdh_def.VB17_header)()
        head.UsedChannels, head.SamplesInScan = data.shape
        head.CenterCol, head.CenterLin = data.shape[1] // 2, 19
        head.SliceData.Quaternion[:] = np.sqrt(0.5), 0, 0, np.sqrt(0.5)
        for name, value in counters.items():
            setattr(head.Counter, name, value)
        mdh_def.set_flags(head, list(flags))
        content += bytes(head) * is_new
        for channel, samples in enumerate(data):
            coil = mdh_def.Channel_header() if is_new else head
            coil.ChannelId = channel
            content += ctypes.string_at(ctypes.addressof(coil), ctypes.sizeof(coil))
            content += samples.astype("<c8").tobytes()
    return content


def save_twix(path, measurements, is_new=True):
    index, offset = struct.pack("<II", 0, len(measurements)), 10240
    for content in measurements:
        index += struct.pack("<IIQQ128s", 1, 1, offset, len(content), b"SECRET")
        offset += len(content)
    path.write_bytes(index.ljust(10240, b"\0") * is_new + b"".join(measurements))
    return path
